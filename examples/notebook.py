# %% [markdown]
# # Recognising activities in arrays
#
# Run this file as it is, or cell by cell in Jupyter, VS Code or Spyder. The wrist sensor is simulated, so the scores
# say nothing about real accuracy. The last cell needs scikit-learn.

# %%
import numpy as np

from harstream import Recognizer
from harstream.demo.wearer import Wearer

CHANNELS = ["acc_x (g)", "acc_y (g)", "acc_z (g)", "gyro_x (rad/s)", "gyro_y (rad/s)", "gyro_z (rad/s)"]


def simulated(activity, seconds, person=0):
    """An array [time, channel] at 50 Hz."""
    return Wearer(person).signal(activity, seconds)[:, 1:]


# %% Learn three activities. Whatever else happens is unknown.
labels = ["resting", "walking", "running"]
recognizer = Recognizer("imu", channels=CHANNELS, rate=50)
recognizer.fit([simulated(label, 30) for label in labels], labels)
print(recognizer.predict([simulated("walking", 5, person=1), simulated("waving", 5, person=1)]))

# %% Add a fourth, with none of the earlier data.
recognizer.partial_fit([simulated("waving", 20)], ["waving"])
print("accepted:", recognizer.report_.accepted, recognizer.classes_)

# %% Follow a continuous signal, as the daemon does.
signal = np.concatenate([simulated("walking", 10, person=1), simulated("waving", 10, person=1)])
for message in recognizer.stream(np.array_split(signal, 40)):
    if message.topic == "event":
        print(f"{message.time:5.1f} s  {message.kind} {message.label}")

# %% The folder is the daemon's: give its path as a stream's `model`.
recognizer.save("my-model")
print(Recognizer.load("my-model").predict([simulated("waving", 5, person=2)]))

# %% Test on each person in turn, after training on the others.
from sklearn.model_selection import GroupKFold, cross_val_score

people, truth = np.repeat([0, 1, 2], 3), labels * 3
signals = [simulated(label, 15, person) for label, person in zip(truth, people, strict=True)]
quick = Recognizer("imu", channels=CHANNELS, rate=50, method="closed-form")
print(cross_val_score(quick, signals, truth, groups=people, cv=GroupKFold(3)))
