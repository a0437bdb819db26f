"""The two papers' Tables 2."""

# Akimov and Makarov: mean and standard deviation over 100 episodes, by (scenario, time limit, measure).
AKIMOV_COLUMNS = {
    "Basic": ("basic", None, "return"),
    "Defend the Center, kills": ("defend_the_center", None, "kills"),
    "Health Gathering": ("health_gathering", None, "return"),
    "Health Gathering Expanded": ("health_gathering", 10_000, "return"),
}
AKIMOV = {
    ("dqn", False): [(79.2, 9.8), (6.91, 1.9), (1262.0, 631.0), (1469.6, 1257.0)],
    ("drqn", False): [(13.5, 73.5), (8.53, 1.2), (1578.1, 665.9), (3173.5, 2842.3)],
    ("d4rqn", False): [(59.7, 37.5), (11.15, 1.32), (1890.0, 434.3), (4781.7, 2938.8)],
    ("d4rqn", True): [(53.9, 46.3), (11.3, 1.17), (2078.8, 144.5), (9291.4, 2231.2)],
    ("c51m", False): [(64.6, 24.3), (16.72, 2.0), (1451.7, 708.9), (2466.4, 1766.5)],
    ("c51m", True): [(56.2, 43.1), (16.2, 1.68), (1593.7, 702.3), (4138.4, 3634.6)],
}

# Aitchison: best learning rate, run score and stock reward, by ratio.
AITCHISON = {
    "4:1": (1.25e-5, 42, 1142),
    "2:1": (2.5e-5, 41, 1132),
    "1:1": (5e-5, 42, 1163),
    "1:2": (2e-4, 41, 1129),
    "1:4": (4e-4, 38, 1015),
    "1:8": (2e-4, 31, 903),
    "1:16": (4e-4, 24, 699),
    "1:32": (2e-4, 18, 538),
}
