"""The repository's `broker`, `dashboard` and `workers`, which the wheel installs in this package
so that they cannot shadow or overwrite a user's packages of those names."""

from pathlib import Path

# In a checkout, the three folders are still at the top of the repository.
if not Path(__file__).with_name("broker").is_dir():
    __path__.append(str(Path(__file__).parents[2]))
