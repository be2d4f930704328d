"""How to cite the project. A test compares it with CITATION.cff and LICENSE."""

from risksets import __version__

CITATION = {
    "title": "risksets: a replication of two studies of criminal-justice risk scores",
    "author": "The risksets contributors",
    "year": 2027,
    "version": __version__,
    "licence": "MIT",
}
