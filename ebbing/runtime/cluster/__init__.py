"""The cluster runtime: `ebbing worker`."""
