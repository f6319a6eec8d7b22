"""Plots and reports. Importing these loads matplotlib."""
