import numpy as np

from harstream_common.stuck import is_stuck

CSI = ("rx0_tx0_tone1 (dB)", "rx0_tx0_tone2 (dB)", "rssi (dBm)")


def test_a_stretch_is_stuck_only_if_no_channel_changes():
    stretches = np.float32([[[0, 9.8], [0, 9.8]], [[0, 9.8], [0, 9.801]]])
    assert is_stuck(stretches, ("a", "b")).tolist() == [True, False]


def test_csi_is_stuck_despite_its_rssi_and_the_rounding_of_its_gain():
    frozen = np.float32([[0, 3, -50], [1e-5, 3, -55]])
    assert is_stuck(frozen, CSI)
    assert not is_stuck(frozen, CSI, radio=False)
    assert not is_stuck(np.float32([[0, 3, -50], [0, 3.1, -50]]), CSI)
