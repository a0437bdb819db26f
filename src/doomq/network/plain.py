"""A trained network, for whoever wants to look inside it or take it elsewhere."""

from doomq.network.model import Player

plain_network = Player
