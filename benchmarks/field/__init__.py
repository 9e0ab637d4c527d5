"""The field benchmark: many real shifts, on which the mixer of `fused` is fitted and judged."""
