"""The altered images that an audit shows the model."""
