"""The clones in which the pipeline's agents and checks work."""
