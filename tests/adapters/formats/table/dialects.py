"""One simulated movement, as each sketch, app and logger writes it."""

import math
from datetime import UTC, datetime

import numpy as np

G = 9.80665
ACC = tuple(f"acc_{axis} (m/s^2)" for axis in "xyz")
LINACC = tuple(f"linacc_{axis} (m/s^2)" for axis in "xyz")
GYRO = tuple(f"gyro_{axis} (rad/s)" for axis in "xyz")
BARE = ("column_1", "column_2", "column_3")
MOVEMENT = np.random.default_rng(0).normal(0, 3, (40, 6)).round(4)
EPOCH = 1_700_000_000


def written(head, row, count=None):
    """In `row`, a is m/s^2, g is the same in g, w is rad/s, d is the same in deg/s, and times go at 50 Hz."""
    lines = []
    for n, values in enumerate(MOVEMENT[:count]):
        times = {"n": n, "s": n / 50, "ms": 5000 + 20 * n, "us": 20_000 * n, "epoch_ms": 1000 * EPOCH + 20 * n}
        times["date"] = datetime.fromtimestamp(EPOCH + n / 50, UTC)
        a, w = values[:3], values[3:]
        lines.append(row.format(a=a, g=a / G, w=w, d=w * 180 / math.pi, **times) + "\n")
    return head + "".join(lines)


def three(name, separator=","):
    return separator.join(f"{{{name}[{axis}]}}" for axis in range(3))


A, W, IN_G, IN_DEGREES = map(three, "awgd")
UNITS = {"units": {"acc": "g", "gyro": "deg/s"}}

# The head, a row, the channels, whether it has a clock, and the settings that it needs.
DIALECTS = {
    "edge impulse forwarder": ("", three("a", "\t"), BARE, False, {}),
    "edge impulse csv": ("timestamp,accX,accY,accZ\n", "{ms}," + IN_G, ACC, True, UNITS),
    "bare, spaces": ("", " " + three("a", "  "), BARE, False, {}),
    "bare, named": ("", "{ms},7," + IN_G, ACC, True, {"columns": ["t (ms)", "-", "ax (g)", "ay (g)", "az (g)"]}),
    "bare, after a banner": ("ets Jul 29 2019 12:21:46\nrst:0x1,boot:0x13\nMPU6050 found!\n", A, BARE, False, {}),
    "python tuples": ("", f"({three('a', ', ')})", BARE, False, {}),
    "python lists": ("", f"[{A}]", BARE, False, {}),
    "serial monitor times": ("", "{date:%H:%M:%S}.123 -> " + A, BARE, False, {}),
    "arduino example": (
        "Accelerometer sample rate = 50.00 Hz\n\nAcceleration in G's\nX\tY\tZ\n", three("g", "\t"), ACC, True, {}),
    "tinyml workshop": ("aX,aY,aZ,gX,gY,gZ\n", f"{IN_G},{IN_DEGREES}", ACC + GYRO, False, UNITS),
    "i2cdevlib": ("Testing...\n", f"a/g:,{IN_G},{IN_DEGREES}".replace(",", "\t"), ACC + GYRO, False, UNITS),
    "plotter": ("", "ax:{g[0]},ay:{g[1]},az:{g[2]}", ACC, False, UNITS),
    "teleplot": ("", ">ax:{g[0]}\n>ay:{g[1]}\n>az:{g[2]}", ACC, False, UNITS),
    "bars": ("", "AcX = {g[0]} | AcY = {g[1]} | AcZ = {g[2]}", ACC, False, UNITS),
    "adafruit": (
        "Adafruit MPU6050 test!\nAccelerometer range set to: +-8G\n",
        "Acceleration X: {a[0]}, Y: {a[1]}, Z: {a[2]} m/s^2\nRotation X: {w[0]}, Y: {w[1]}, Z: {w[2]} rad/s\n",
        ACC + GYRO, False, {}),
    "adafruit, tabs": (
        "", "\t\tAccel X: {a[0]} \tY: {a[1]} \tZ: {a[2]} m/s^2 \n\t\tGyro X: {w[0]} \tY: {w[1]} \tZ: {w[2]} radians/s ",
        ACC + GYRO, False, {}),
    "circuitpython": (
        "", "Acceleration: X:{a[0]}, Y: {a[1]}, Z: {a[2]} m/s^2\nGyro X:{w[0]}, Y: {w[1]}, Z: {w[2]} rad/s",
        ACC + GYRO, False, {}),
    "esp-idf log": ("", "\x1b[0;32mI ({ms}) imu: acce_x:{g[0]} acce_y:{g[1]} acce_z:{g[2]}\x1b[0m", ACC, False, UNITS),
    "tagged": ("", f"ACC,{IN_G}\nGYRO,{IN_DEGREES}", ACC + GYRO, False, UNITS),
    "json": ("", '{{"t_ms": {ms}, "ax": {g[0]}, "ay": {g[1]}, "az": {g[2]}, "id": "left"}}', ACC, True, UNITS),
    "json, nested": (
        "", '{{"millis":{ms},"accel":{{"z":{g[2]},"y":{g[1]},"x":{g[0]}}},"gyro":[' + IN_DEGREES + "]}}",
        ACC + GYRO, True, UNITS),
    "phyphox": (
        '"Time (s)","Linear Acceleration x (m/s^2)","Linear Acceleration y (m/s^2)","Linear Acceleration z (m/s^2)",'
        '"Absolute acceleration (m/s^2)"\n', "{s:.9E}," + A + ",1E0", LINACC, True, {}),
    "sensor logger, combined": (
        "seconds_elapsed,accelerometer_x,accelerometer_y,accelerometer_z\n", "{s}," + A, LINACC, True,
        {"platform": "android"}),
    "physics toolbox": ("time,gFx,gFy,gFz,TgF\n", "{s}," + IN_G + ",1.0", ACC, True, {}),
    "metawear": (
        "epoc (ms),timestamp (+0100),elapsed (s),x-axis (g),y-axis (g),z-axis (g)\n",
        "{epoch_ms},{date:%Y-%m-%dT%H.%M.%S.%f},{s}," + IN_G, ACC, True, {}),
    "xsens dot": (
        "sep=,\nOutputRate:,50Hz\n\nPacketCounter,SampleTimeFine,Acc_X,Acc_Y,Acc_Z,Gyr_X,Gyr_Y,Gyr_Z,\n",
        "{n}, {us}, " + f"{A}, {IN_DEGREES}, ", ACC + GYRO, True, {}),
    "xsens mt manager": (
        "// Update Rate: 50.0Hz\nPacketCounter\tSampleTimeFine\tAcc_X\tAcc_Y\tAcc_Z\tGyr_X\tGyr_Y\tGyr_Z\n",
        "{n:05}\t\t" + three("a", "\t") + "\t" + three("w", "\t"), ACC + GYRO, True, {}),
    "witmotion app": (
        "time\tDeviceName\tAccX(g)\tAccY(g)\tAccZ(g)\tAsX(°/s)\tAsY(°/s)\tAsZ(°/s)\n",
        "{date:%Y-%m-%d %H:%M:%S.%f}\tWT901BLE68\t" + three("g", "\t") + "\t" + three("d", "\t"), ACC + GYRO, True, {}),
    "witmotion, chinese": ("时间,加速度X(g),加速度Y(g),加速度Z(g)\n", " {date:%H:%M:%S.%f}," + IN_G, ACC, True, {}),
    "ros": (
        "%time,field.angular_velocity.x,field.angular_velocity.y,field.angular_velocity.z,"
        "field.linear_acceleration.x,field.linear_acceleration.y,field.linear_acceleration.z\n",
        "{epoch_ms}000000," + f"{W},{A}", GYRO + ACC, True, {}),
    "pandas": (",timestamp,acc_x (g),acc_y (g),acc_z (g),label\n", "{n},{date}," + IN_G + ",walk", ACC, True, {}),
    "numpy": ("# t_s ax_g ay_g az_g\n", "{s:.18e} " + three("g", " "), ACC, True, {}),
    "units in a row": ("Time,Acc X,Acc Y,Acc Z\nms,g,g,g\n", "{ms}," + IN_G, ACC, True, {}),
    "sensors in a row": (
        ",Accelerometer,,,Gyroscope,,\nTime (s),X (g),Y (g),Z (g),X (deg/s),Y (deg/s),Z (deg/s)\n",
        "{s}," + f"{IN_G},{IN_DEGREES}", ACC + GYRO, True, {}),
    "a title over the axes": ("When,Values,,\nt (s),x-axis (g),y-axis (g),z-axis (g)\n", "{s}," + IN_G, ACC, True, {}),
}  # fmt: skip
