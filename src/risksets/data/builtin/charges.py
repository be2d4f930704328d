"""Flags for the current charge, from its description. The keyword rules are model-labelled, not a legal coding."""

import pandas as pd

# Each flag has an inclusion pattern, and an exclusion pattern that overrides it.
_PATTERNS_BY_FLAG = {
    "violent_charge": (
        r"batt|assault|murder|manslaughter|robbery|carjack|kidnap|false imprisonment|child abuse|abuse without"
        r"|agg abuse|cruelty toward child|crlty twrd|w/violence|stalking.*aggravated|aggrav stalking|arson|molest"
        r"|^shoot|^throw|harm public servant|discharge firearm from",
        r"solic to commit",
    ),
    "drug_charge": (
        r"cannabi|cocaine|heroin|codone|morph|codeine|fentanyl|methadone|amphetamine|mdma|methylen|methox|ethylone"
        r"|cathinone|butylone|pyrrolidino|piperazine|phenylpipe|azolam|azepam|buprenorphine|carisoprodol|phentermine"
        r"|barbital|steroid|trenbolon|butanediol|butyric|\blsd\b|xlr11|pb-22|cont\w* sub|\bdrug|paraphernalia|\brx\b"
        r"|sch 1a|contrft schd|purpose trafficking",
        r"gambling",
    ),
    "gun_charge": (r"firearm|f/arm|^shoot|wep conv felon", r"w/o firearm"),
    "sex_charge": (
        r"sex\w* batt|sexual (?:performance|activity)|lasc|lewd act presence|pornography|voyeur|child exploit"
        r"|meet a minor|material to a minor",
        r"prostitut",
    ),
}


def derive_charge_flags(descriptions: pd.Series) -> pd.DataFrame:
    """Return a 0/1 column for each charge type. A missing description sets no flag."""
    text = descriptions.fillna("").str.lower()
    flags = {
        name: text.str.contains(inclusion) & ~text.str.contains(exclusion)
        for name, (inclusion, exclusion) in _PATTERNS_BY_FLAG.items()
    }
    return pd.DataFrame(flags).astype(int)
