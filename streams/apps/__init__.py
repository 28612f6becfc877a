"""The Faust topology: one app for each role."""
