"""Opening a graph at a feature layer, for the CAM family."""
