"""The two ways to run the agents, and what their processes share."""
