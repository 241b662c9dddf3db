"""What the white-box methods do in PyTorch. Only a call of one imports these modules, and with them torch."""
