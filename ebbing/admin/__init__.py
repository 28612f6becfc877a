"""What an operator does: doctor, dead letters, rebuild and sweep. Import the module that is needed."""
