"""What every part needs: errors, limits, checked settings, and a call's clock and workers."""
