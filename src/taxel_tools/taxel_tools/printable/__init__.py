"""Meshes of the 3D-printable parts for calibration and for the insertion task."""
