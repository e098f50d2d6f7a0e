"""The recipe's tables for the methods that must be asked for by name."""

from harstream_models.section import Section


class Replay(Section, frozen=True, kw_only=True):
    pass


class Affar(Section, frozen=True, kw_only=True):
    pass


class Cosmo(Section, frozen=True, kw_only=True):
    pass
