"""Isaac Lab support: a physics engine, a tactile sensor for any scene, and the tasks as Gymnasium environments."""
