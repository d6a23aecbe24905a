"""The formula language: parsing, differentiating, and writing kernels and composite rules."""
