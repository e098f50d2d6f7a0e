"""From a stream's settings to its source, single or fused."""

from pathlib import Path

from harstream_adapters.fusion.live import FusedSource, check_fused
from harstream_adapters.settings import SourceSettings
from harstream_adapters.source import Source, check_single
from harstream_adapters.transports.intake import Consumer


def check_source(settings: SourceSettings, base: Path) -> SourceSettings:
    """Validate without opening any device, and make paths absolute from `base`."""
    return (check_fused if settings.sources else check_single)(settings, base)


def open_source(settings: SourceSettings, on_samples: Consumer) -> Source | FusedSource:
    return (FusedSource if settings.sources else Source)(settings, on_samples)
