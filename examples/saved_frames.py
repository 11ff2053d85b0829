"""Plays a robot's part: sends saved frames to `vlashift serve`, and prints the actions that come back.

python saved_frames.py DEMOS.hdf5 PORT   # needs openpi-client, typing-extensions and h5py
"""

import sys

import h5py
import numpy as np
from openpi_client.websocket_client_policy import WebsocketClientPolicy

demo = h5py.File(sys.argv[1])["data/demo_0/obs"]
policy = WebsocketClientPolicy("127.0.0.1", int(sys.argv[2]))
for step in range(0, len(demo["ee_states"]), 6):
    request = {
        "prompt": demo["instruction"][step].decode(),
        # LIBERO's files hold frames upside down.
        "observation/image": demo["agentview_rgb"][step][::-1],
        "observation/state": np.append(demo["ee_states"][step], demo["gripper_states"][step]),
    }
    actions = policy.infer(request)["actions"]
    print(step, *actions[0].round(2))
