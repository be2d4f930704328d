"""The URLs and checksums of the public data files, and their verified download."""

import os
from dataclasses import dataclass
from pathlib import Path

import pooch

from risksets.errors import DataUnavailableError

MAX_RETRIES = 2


@dataclass(frozen=True)
class Source:
    """A file at a pinned commit of its publisher's repository."""

    url: str
    sha256: str

    @property
    def filename(self) -> str:
        return self.url.rsplit("/", 1)[1]

    def fetch(self) -> Path:
        """Return the path of a verified copy: from `RISKSETS_DATA`, else the user's cache, else a download."""
        directory = os.environ.get("RISKSETS_DATA")
        if directory and (local_path := Path(directory, self.filename)).is_file():
            if pooch.file_hash(str(local_path)) != self.sha256:
                raise DataUnavailableError(
                    f"{local_path} is not the published file: its checksum differs. Replace it with {self.url}"
                )
            return local_path
        cache_directory = pooch.os_cache("risksets")
        pooch.get_logger().setLevel("WARNING")
        fetcher = pooch.create(
            cache_directory,
            "",
            registry={self.filename: self.sha256},
            urls={self.filename: self.url},
            retry_if_failed=MAX_RETRIES,
        )
        try:
            return Path(fetcher.fetch(self.filename))
        except (OSError, ValueError) as error:
            raise DataUnavailableError(
                f"{self.filename} could not be downloaded ({_describe_failure(error)}). Get it from {self.url} and put "
                f"it in {directory or cache_directory}, or set RISKSETS_DATA to the directory that contains it."
            ) from error


def _describe_failure(error: OSError | ValueError) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    return type(error).__name__ if isinstance(error, OSError) else "its checksum was wrong"


_PROPUBLICA = "https://raw.githubusercontent.com/propublica/compas-analysis/bafff5da3f2e45eca6c2d5055faad269defd135a"
_WANG_ET_AL = (
    "https://raw.githubusercontent.com/BeanHam/2019-interpretable-machine-learning/"
    "238915a568912107eec2ecb12bf15df6c7250e30"
)

COMPAS_SCORES = Source(
    f"{_PROPUBLICA}/compas-scores.csv",
    "c9864c9e48c0a9e32ab23f7ad05a454d7624a4625c2a54d4447921de544fd8a2",
)
COMPAS_TWO_YEARS = Source(
    f"{_PROPUBLICA}/compas-scores-two-years.csv",
    "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d",
)
BROWARD_HISTORY = Source(
    f"{_WANG_ET_AL}/broward/data/broward_data.csv",
    "52fe486bb63d20018f4740ae4f6c240442529e7ce09a38593e734ccd2c5a5e8d",
)
IOWA = Source(
    "https://raw.githubusercontent.com/jirvingphd/iowa-prisoner-recidivism-mod-3-project/"
    "8fe0b6f9170b003a61cc28c6b455a8681566cf28/data/3-Year_Recidivism_for_Offenders_Released_from_Prison_in_Iowa.csv",
    "95e68f176a84edea0350eb01bbbcdaf44b9cc88d025dcf409bde30ae40de17a9",
)
GEORGIA = Source(
    "https://raw.githubusercontent.com/apwheele/Blog_Code/"
    "2712cd101130e32af3e79f55bd72c8878aafa2e9/Python/conformal_sets/NIJRecid.csv",
    "a2f9844eb518721634d356f09e4e527dbef331a234674542a1e9517d961d2ac1",
)
ALL_SOURCES = [COMPAS_SCORES, COMPAS_TWO_YEARS, BROWARD_HISTORY, IOWA, GEORGIA]
