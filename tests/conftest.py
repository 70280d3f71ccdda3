import os

from hypothesis import HealthCheck, settings

# SciPy reads this on import; without it scikit-learn skips its array API check.
os.environ["SCIPY_ARRAY_API"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,  # the first example may compile a kernel
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
    database=None,
)
settings.load_profile("seeded")
