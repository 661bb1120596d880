"""The learning algorithms: pretraining, distillation and recurrent PPO."""
