"""The only writer of a user's memories."""
