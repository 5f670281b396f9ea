"""Devices, NVIDIA's libraries, and explaining an installation."""
