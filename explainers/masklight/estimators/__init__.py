"""From the scores of masked images to a map and its sampling error."""
