"""Every way in and out of `monitor`, beside its target."""
