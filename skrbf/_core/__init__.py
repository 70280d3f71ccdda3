"""What the estimators share: input, threads, sampling and saved state."""
