"""pandas' data frames as signals, on a simulated wearer."""

import numpy as np
import pytest

from harness import KNOWN
from harstream import Recognizer
from harstream.demo.wearer import COLUMNS, Wearer

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
TIME, *CHANNELS = COLUMNS


def frames(seconds, seed):
    return [pd.DataFrame(Wearer(seed + at).signal(name, seconds), columns=COLUMNS) for at, name in enumerate(KNOWN)]


def dates(frame, **options):
    return pd.to_datetime(1.7e9 + frame[TIME], unit="s", **options).dt.round("ms")


TAUGHT, EXAM = frames(20, 0), frames(6, 10)
CLOCKS = {
    "seconds": lambda one: one,
    "milliseconds with no unit": lambda one: one[CHANNELS].assign(timestamp=1000 * one[TIME]),
    "dates": lambda one: one[CHANNELS].assign(when=dates(one)),
    "dates with a zone": lambda one: one[CHANNELS].assign(time=dates(one, utc=True)),
    "dates as text": lambda one: one[CHANNELS].assign(time=dates(one).astype(str)),
    "durations": lambda one: one[CHANNELS].assign(time=pd.to_timedelta(one[TIME], unit="s")),
    "dates as the index": lambda one: one[CHANNELS].set_index(dates(one)),
    "seconds as the index": lambda one: one.set_index(TIME),
}
SHAPES = {
    "reordered": lambda one: one[CHANNELS[::-1]],
    "numbered": lambda one: pd.DataFrame(one[CHANNELS].to_numpy()),
    "no units": lambda one: one[CHANNELS].rename(columns=lambda name: name.split()[0]),
    "other units": lambda one: (one[CHANNELS] * [1, 1, 1, *[180 / np.pi] * 3]).rename(
        columns=lambda name: name.replace("rad", "deg")
    ),
    "spaces": lambda one: one.add_prefix(" "),
    "nullable": lambda one: one[CHANNELS].convert_dtypes().mask(one[TIME] == 1),
    "a clock of whole seconds": lambda one: one[CHANNELS].assign(time=dates(one).dt.floor("s")),
}


@pytest.fixture(scope="module")
def fitted():
    return Recognizer("imu", CHANNELS, 50, method="closed-form").fit(TAUGHT, pd.Series(KNOWN, dtype="category"))


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_frames_own_clock_is_preferred_to_the_rate(fitted, clock):
    assert tuple(fitted.predict([CLOCKS[clock](one[::2]) for one in EXAM])) == KNOWN


@pytest.mark.parametrize("shape", SHAPES)
def test_columns_are_taken_by_name(fitted, shape):
    assert tuple(fitted.predict([SHAPES[shape](one) for one in EXAM])) == KNOWN


def test_a_frame_needs_no_parameters_and_its_text_and_labels_are_no_signal(fitted):
    taught = [CLOCKS["dates"](one).assign(device="wrist", label=at) for at, one in enumerate(TAUGHT)]
    recognizer = Recognizer(method="closed-form").fit(taught, KNOWN)
    assert recognizer.predictor.metadata.channels == fitted.predictor.metadata.channels
    assert tuple(recognizer.predict(EXAM)) == KNOWN


def test_a_stream_takes_a_whole_frame_or_its_rows(fitted):
    frame = EXAM[1][CHANNELS[::-1]]
    for chunks in (frame, (row for _, row in frame.iterrows())):
        assert list(fitted.stream(chunks))[-2].label == "walking"


@pytest.mark.parametrize(
    ("frame", "label", "cause"),
    [
        (TAUGHT[0][CHANNELS[1:]], "a", r"lack \[acc_x\]"),
        (TAUGHT[0][CHANNELS * 2], "a", "repeat a name"),
        (TAUGHT[0].assign(**{CHANNELS[1]: "?"}), "a", "acc_y .* not all real numbers"),
        (TAUGHT[0], pd.NA, "a label is missing"),
    ],
)
def test_a_careless_frame_is_told_its_cause(frame, label, cause):
    with pytest.raises(ValueError, match=cause):
        Recognizer("imu", CHANNELS).fit([frame], [label])
