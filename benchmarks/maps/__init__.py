"""Do the maps show what a model uses? Planted flaws, the neutral panel beside other explainers, and controls."""
