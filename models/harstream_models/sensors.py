"""All that differs between worn sensors, WiFi CSI and tables. `recipe.sensor` gives a recipe's."""

from dataclasses import dataclass

from harstream_common.schema import Columns, Schema
from harstream_models import ModelError


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """The defaults are those of a worn motion sensor."""

    features: str = "imu"  # The feature extractor, unless the recipe names another.
    clocked: bool = True  # Whether rows are timed and resampled. Otherwise they are counted, one to a "second".
    physical: bool = True  # Whether the signal shows a moving body, so that a lesson has pauses to leave out.
    radio: bool = False  # Whether the channels must hold CSI.
    needs_triads: bool = True  # Whether the features are much poorer without a sensor's x, y and z.
    exact_channels: bool = False  # Whether data with more channels than the model's is refused.
    # Whether a signal's level at rest tells of the surroundings, not of the activity. Models then learn from changes
    # alone, and a still window that looks unfamiliar is no sign of drift.
    level_misleads: bool = False
    # Whether the way into a moving activity is learned with it. It shows how much the signal depends on the place.
    learns_approach: bool = False
    tolerances: tuple[float, float] = (5, 4)  # The standard `tolerance`, for lasting activities and for gestures.
    # After how many recordings a lasting activity's edge is that of one take, halfway, and that of many. By default,
    # every unbroken stretch counts as a take, and the edge moves as slowly as a gesture's.
    lasting_takes: tuple[int, int, int] | None = None
    # How much a gesture's novelty grows on the way to another label. An untaught one often lies between two.
    gesture_blending: float = 0.0
    gesture_share: float = 0.25  # A window with less than this share of a gesture's motion is a pause.
    # How much a label's accuracy varies between sittings, on the probit scale, and how much of the distance between
    # two labels of one take each comes from their being different takes.
    sitting_spread: float = 1.2
    sitting_distance: float = 0.0
    lasting_errors: float = 0.5  # The share of the errors on a later lesson that remain once it has been learned.
    twin_within: float = 0.0  # A new lasting activity that lies nearer to a known one may be another take of it.
    drift_novelty: float = 1.0  # Windows of more novelty count towards drift, unless the model knows its room.

    @property
    def unit(self) -> str:
        """What a recipe's lengths count."""
        return "s" if self.clocked else "rows"

    def shortfall(self, schema: Schema) -> str | None:
        """Why a new model would get poorer features from these channels than it could, if it would."""
        if not self.needs_triads or schema.triads or schema.receivers:
            return None
        return (
            f"No sensor's x, y and z were found among the channels {schema.summary}, so each is described on its own, "
            "which recognises less. Name them as in acc_x, acc_y, acc_z and gyro_x, or use the recipe `table`."
        )


IMU = Sensor()
CSI = Sensor(
    features="csi",
    radio=True,
    needs_triads=False,
    exact_channels=True,  # More subcarriers mean another radio or bandwidth.
    level_misleads=True,
    learns_approach=True,
    tolerances=(8, 3.4),
    lasting_takes=(1, 2, 4),  # A second take already shows much of how the channel varies with a person's place.
    gesture_blending=0.5,
    gesture_share=0.6,  # A limb's trace in the channel varies less than its force does.
    sitting_spread=1.7,
    sitting_distance=5.0,
    lasting_errors=1.0,
    twin_within=0.86,
    drift_novelty=0.35,  # A changed room costs accuracy long before its windows are refused.
)
TABLE = Sensor(clocked=False, physical=False, needs_triads=False, tolerances=(4, 4))
SENSORS = {"imu": IMU, "csi": CSI, "table": TABLE}


def required_links(schema: Schema) -> tuple[Columns, ...]:
    if not schema.links:
        raise ModelError(f"a CSI recipe needs CSI, but the channels are {schema.summary}; try `imu` or `table`")
    return schema.links
