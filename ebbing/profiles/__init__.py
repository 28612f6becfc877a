"""The shipped profiles, and how a profile file is read."""
