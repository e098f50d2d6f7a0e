import pytest

from harstream_common.schema import Receiver, Triad, schema_of


@pytest.mark.parametrize(
    ("pattern", "place", "sensor", "unit"),
    [
        ("left_wrist_acc_{x} (m/s^2)", "left_wrist", "acc", "m/s^2"),
        ("user_acc_{x}", "user", "acc", ""),
        ("a{x}", "", "acc", ""),
        ("acc{X}", "", "acc", ""),
        ("Acc {X} [g]", "", "acc", "g"),
        ("g{x}", "", "gyro", ""),
        ("hip.Gyroscope.{X}(deg/s)", "hip", "gyro", "deg/s"),
        ("wristMag{X}", "wrist", "mag", ""),
        ("userAcceleration{X}", "", "linacc", ""),
        ("{x}-accel", "", "acc", ""),
    ],
)
def test_axes_form_a_triad_in_any_order(pattern, place, sensor, unit):
    schema = schema_of(tuple(pattern.format(x=axis, X=axis.upper()) for axis in "zxy"))
    assert (schema.triads, schema.others) == ((Triad(place, sensor, unit, (1, 2, 0)),), ())


@pytest.mark.parametrize("names", ["ax ay", "max may maz", "acc_x(g) acc_y(g) acc_z(mg)", "温度 ( ()"])
def test_other_names_stay_columns_of_their_own(names):
    schema = schema_of(tuple(names.split()))
    assert (schema.triads, schema.others) == ((), tuple(range(len(schema.channels))))


def test_csi_is_grouped_by_receiver_and_link():
    hall = (f"hall_rx{rx}_tx0_tone{number} (dB)" for rx in (0, 1) for number in (-1, 1))
    schema = schema_of((*hall, "hall_rssi (dBm)", "bed_rx0_tx0_tone3 (dB)", "tag_rssi (dBm)", "lux"))
    assert schema.receivers == (Receiver("hall", ((0, 1), (2, 3)), (4,)), Receiver("bed", ((5,),), ()))
    assert (schema.rssi, schema.others) == ((4, 6), (7,))
