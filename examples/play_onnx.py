"""Play an exported agent without doomq: `python play_onnx.py agent.onnx defend_the_center.cfg`."""

import json
import sys

import numpy as np
import onnxruntime
import vizdoom

session = onnxruntime.InferenceSession(sys.argv[1])
facts = json.loads(session.get_modelmeta().custom_metadata_map["doomq"])
game = vizdoom.DoomGame()
game.load_config(sys.argv[2])
game.set_config(facts["cfg"])  # the picture, buttons and variables that the agent was trained with
game.set_window_visible(False)
game.init()
game.set_seed(0)
game.new_episode()

state = np.zeros(facts["state_size"], np.float32)  # at each episode's start
while not game.is_episode_finished():
    seen = game.get_state()
    numbers = [seen.tic if n == "tic" else game.get_game_variable(getattr(vizdoom, n)) for n in facts["variables"]]
    given = {"screen": seen.screen_buffer, "variables": np.array(numbers, np.float32), "state": state}
    buttons, values, state = session.run(None, {wanted.name: given[wanted.name] for wanted in session.get_inputs()})
    game.make_action(buttons.tolist(), facts["frame_skip"])
print("return:", game.get_total_reward())
game.close()
