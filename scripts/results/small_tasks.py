"""A generator of small tasks whose best return is known exactly, and bsuite's deep sea.

A task is its rules: from a state and an action to the things that can happen. Dynamic programming
on them gives the optimum and any policy's return. A grade is 0 for the best constant action and 1
for the optimum.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np

import nfq

State = tuple[int, ...]
Event = tuple[float, State | None, float]  # its chance, the next state or an ending, the reward
MOVES = (0, 1), (1, 0), (0, -1), (-1, 0)
READINGS_PER_STATE = 20  # by which a policy is judged, where they are noisy


@dataclass
class Task:
    name: str
    start: State
    actions: int
    steps: int  # in an episode
    rules: Callable[[State, int], list[Event]]
    form: str = "amounts"  # of an observation. Or labels, or a grid with a 1 at the state
    reward_noise: float = 0
    jitter: float = 0  # on each amount
    static: int = 0  # further readings, which are only noise

    def __post_init__(self) -> None:
        self.states, self.events = [self.start], {}
        for state in self.states:
            for action in range(self.actions):
                events = self.events[state, action] = self.rules(state, action)
                self.states += sorted({x for _, x, _ in events if x} - set(self.states))
        self.sizes = np.max(self.states, 0) + 1

    def reading(self, state: State, rng: np.random.Generator) -> np.ndarray:
        if self.form == "labels":
            return np.array(state)
        values = np.array(state, float)
        if self.form == "grid":
            values = np.arange(self.sizes.prod()) == np.ravel_multi_index(state, self.sizes)
        values = values + self.jitter * rng.normal(size=len(values))
        return np.float32([*values, *rng.normal(size=self.static)])

    def make(self) -> gym.Env:
        return gym.wrappers.TimeLimit(Env(self), self.steps)

    @functools.cached_property
    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        """The chances [states, actions, next states], and the mean rewards [states, actions]."""
        number = {state: at for at, state in enumerate(self.states)}
        moves = np.zeros((len(number), self.actions, len(number)))
        rewards = np.zeros(moves.shape[:2])
        for (state, action), events in self.events.items():
            for chance, after, reward in events:
                rewards[number[state], action] += chance * reward
                if after:
                    moves[number[state], action, number[after]] += chance
        return moves, rewards

    def value(self, shares: np.ndarray | None = None) -> float:
        """The return of taking each action in each state so often, or else the best return."""
        moves, rewards = self.tables
        flat, values = moves.reshape(-1, len(moves)), np.zeros(len(moves))
        for _ in range(self.steps):
            q = rewards + (flat @ values).reshape(rewards.shape)
            values = q.max(1) if shares is None else (q * shares).sum(1)
        return float(values[0])

    def shares(self, policy: nfq.Policy) -> np.ndarray:
        """[states, actions]: how often the policy takes each."""
        rng = np.random.default_rng(0)
        count = READINGS_PER_STATE if self.jitter or self.static else 1
        taken = [[policy.act(self.reading(x, rng)) for _ in range(count)] for x in self.states]
        return np.eye(self.actions)[taken].mean(1)

    def grade(self, shares: np.ndarray) -> float:
        constant = max(self.value(always) for always in np.eye(self.actions))
        return (self.value(shares) - constant) / (self.value() - constant)


class Env(gym.Env):
    def __init__(self, task: Task) -> None:
        self.task, self.action_space = task, gym.spaces.Discrete(task.actions)
        shape = task.reading(task.start, self.np_random).shape
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, shape)
        if task.form == "labels":
            self.observation_space = gym.spaces.MultiDiscrete(task.sizes)

    def reset(self, *, seed: int | None = None, options: None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.state = self.task.start
        return self.task.reading(self.state, self.np_random), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        task, rng = self.task, self.np_random
        left = rng.random()
        for event in task.events[self.state, int(action)]:
            left -= event[0]
            if left < 0:
                break
        _, after, reward = event
        self.state = after or self.state
        reward += task.reward_noise * rng.normal()
        return task.reading(self.state, rng), reward, after is None, False, {}


def deep_sea(size: int, seed: int) -> Task:
    """Osband et al. (2020). Only going right at every step pays, and each such step costs."""
    rights = np.random.default_rng(seed).integers(2, size=(size, size))

    def rules(state: State, action: int) -> list[Event]:
        row, column = state
        is_right = action == rights[state]
        reward = float(column == size - 1) - 0.01 / size if is_right else 0
        after = row + 1, column + 1 if is_right else max(column - 1, 0)
        return [(1, after if row < size - 1 else None, reward)]

    return Task("deep sea", (0, 0), 2, size, rules, "grid")


def _distances(free: np.ndarray, start: State) -> dict[State, int]:
    found, queue = {start: 0}, [start]
    for place in queue:
        for move in range(len(MOVES)):
            if (after := _moved(free, place, move)) not in found:
                found[after] = found[place] + 1
                queue.append(after)
    return found


def _moved(free: np.ndarray, place: State, move: int) -> State:
    x, y = place[0] + MOVES[move][0], place[1] + MOVES[move][1]
    return (x, y) if 0 <= min(x, y) <= max(x, y) < len(free) and free[x, y] else place


def _slips(action: int, slip: float) -> list[tuple[float, int]]:
    sideways = [(slip / 2, (action + 1) % 4), (slip / 2, (action + 3) % 4)]
    return [(1 - slip, action), *sideways] if slip else [(1, action)]


def _walls(rng: np.random.Generator, size: int, share: float) -> np.ndarray:
    """Which places are free. Most of them can be reached from the corner."""
    while True:
        free = rng.random((size, size)) > share
        free[0, 0] = True
        if len(_distances(free, (0, 0))) > 0.6 * size**2:
            return free


def _farthest(free: np.ndarray, start: State) -> tuple[State, int]:
    return max(_distances(free, start).items(), key=lambda item: item[1])


def maze(rng: np.random.Generator) -> Task:
    """The exit opens to whoever has the key, which lies at the other end."""
    free, slip = _walls(rng, rng.integers(6, 11), 0.22), rng.choice([0, 0.1])
    step_cost = rng.choice([0, 0.002])
    key, to_key = _farthest(free, (0, 0))
    door, to_door = _farthest(free, key)

    def rules(state: State, action: int) -> list[Event]:
        events: list[Event] = []
        for chance, move in _slips(action, slip):
            place = _moved(free, state[:2], move)
            has_key = int(state[2] or place == key)
            is_out = has_key and place == door
            events.append((chance, None, 1) if is_out else (chance, (*place, has_key), -step_cost))
        return events

    return Task("maze", (0, 0, 0), 4, 3 * (to_key + to_door), rules)


def lock(rng: np.random.Generator) -> Task:
    """One wrong digit undoes all the others, or ends the episode."""
    length, digits = rng.integers(8, 21), int(rng.integers(2, 6))
    code = rng.integers(digits, size=length)
    code[1] = (code[0] + 1) % digits
    mistake = (0,) if rng.random() < 0.5 else None

    def rules(state: State, action: int) -> list[Event]:
        if action != code[state]:
            return [(1, mistake, 0)]
        return [(1, None, 1)] if state[0] == length - 1 else [(1, (state[0] + 1,), 0)]

    return Task("lock", (0,), digits, 2 * int(length), rules)


def decoy(rng: np.random.Generator) -> Task:
    """A small prize lies beside the start, and a large one far away. Either ends the episode."""
    free, slip = _walls(rng, rng.integers(8, 15), 0.15), rng.choice([0, 0.1])
    far, distance = _farthest(free, (0, 0))
    near = next(place for place, steps in _distances(free, (0, 0)).items() if steps == 3)
    free_of_it = free.copy()
    free_of_it[near] = False
    if far not in _distances(free_of_it, (0, 0)):
        return decoy(rng)
    prizes = {near: rng.uniform(0.1, 0.3), far: 1}

    def rules(state: State, action: int) -> list[Event]:
        places = [(chance, _moved(free, state, move)) for chance, move in _slips(action, slip)]
        return [(p, None if x in prizes else x, prizes.get(x, 0)) for p, x in places]

    return Task("decoy", (0, 0), 4, 3 * distance, rules)


def river(rng: np.random.Generator) -> Task:
    """Strehl and Littman's (2008). The bank pays a little, and the far end much."""
    length, progress = int(rng.integers(8, 17)), rng.uniform(0.4, 0.7)
    upstream = rng.integers(2, size=length)
    upstream[1] = 1 - upstream[0]

    def rules(state: State, action: int) -> list[Event]:
        (at,) = state
        back, on = (max(at - 1, 0),), (min(at + 1, length - 1),)
        if action != upstream[at]:
            return [(1, back, 0.02 if at == 0 else 0)]
        prize = float(at == length - 1)
        return [(progress, on, prize), (0.95 - progress, state, prize), (0.05, back, 0)]

    return Task("river", (0,), 2, 8 * length, rules)


def seats(rng: np.random.Generator) -> Task:
    """Set each day's price for the seats that are left. A sale is a coin's toss."""
    days, prices = int(rng.integers(15, 31)), np.linspace(0.3, 2, rng.integers(4, 8))
    stock = round(days * rng.uniform(0.2, 0.5))
    late_rush = rng.uniform(0.5, 2)

    def rules(state: State, action: int) -> list[Event]:
        day, left = state
        willing = 0.7 * (1 + late_rush * day / days)
        chance = math.exp(-((prices[action] / willing) ** 2))
        is_last = day == days - 1
        sold = None if is_last or left == 1 else (day + 1, left - 1)
        return [
            (chance, sold, prices[action]),
            (1 - chance, None if is_last else (day + 1, left), 0),
        ]

    return Task("seats", (0, stock), len(prices), days, rules)


def drift(rng: np.random.Generator) -> Task:
    """Each action pays best in other states, by little beside the noise, and moves the state."""
    size, actions = int(rng.integers(6, 13)), int(rng.integers(3, 6))
    phases = 2 * np.pi * (np.arange(actions) + rng.random(actions) / 2) / actions
    pushes = rng.integers(-1, 2, actions)

    def rules(state: State, action: int) -> list[Event]:
        reward = math.sin(2 * np.pi * state[0] / size + phases[action])
        places = [(state[0] + pushes[action] + shift) % size for shift in range(-2, 3)]
        return [(0.2, (int(place),), reward) for place in places]

    return Task("drift", (0,), actions, 50, rules, reward_noise=rng.uniform(2, 5))


def errands(rng: np.random.Generator) -> Task:
    """Three places must be visited in order, and only the last pays."""
    free = _walls(rng, rng.integers(5, 8), 0.15)
    places = list(_distances(free, (0, 0)))
    stops = [places[at] for at in rng.choice(range(5, len(places)), 3, replace=False)]
    tour = sum(_distances(free, a)[b] for a, b in zip([(0, 0), *stops], stops, strict=False))

    def rules(state: State, action: int) -> list[Event]:
        place = _moved(free, state[:2], action)
        done = state[2] + (place == stops[state[2]])
        return [(1, None, 1)] if done == len(stops) else [(1, (*place, done), 0)]

    return Task("errands", (0, 0, 0), 4, 3 * tour, rules)


def pits(rng: np.random.Generator) -> Task:
    """A far goal among holes, which cost and end the episode."""
    solid, slip = _walls(rng, rng.integers(7, 12), 0.15), rng.choice([0, 0.04])
    (goal, distance), fall = _farthest(solid, (0, 0)), -rng.uniform(0, 1)

    def event(chance: float, place: State) -> Event:
        if place == goal:
            return chance, None, 1
        return (chance, place, 0) if solid[place] else (chance, None, fall)

    def rules(state: State, action: int) -> list[Event]:
        field = np.ones_like(solid)
        return [event(p, _moved(field, state, move)) for p, move in _slips(action, slip)]

    return Task("pits", (0, 0), 4, 4 * distance, rules)


def wear(rng: np.random.Generator) -> Task:
    """Run a machine gently or hard, or service it. A worn one may break, at a large cost."""
    levels, breakdown = int(rng.integers(6, 13)), rng.uniform(20, 60)

    def rules(state: State, action: int) -> list[Event]:
        if action == 2:
            return [(1, (0,), -3)]
        risk = 0.1 * (1 + action) * (state[0] / levels) ** 3
        worse, wearing, pay = (
            (min(state[0] + 1, levels - 1),),
            0.15 + 0.3 * action,
            1 + 0.6 * action,
        )
        kept = [((1 - risk) * wearing, worse, pay), ((1 - risk) * (1 - wearing), state, pay)]
        return [*kept, (risk, (0,), -breakdown)]

    return Task("wear", (0,), 3, 300, rules, reward_noise=rng.uniform(0, 2))


TUNED = maze, lock, decoy, river, seats, drift
PUT_ASIDE = errands, pits, wear
FIRST_FOR_TUNING = 500


def draw(number: int) -> Task:
    """The numbers for tuning never give a kind that was put aside."""
    kinds = TUNED if number >= FIRST_FOR_TUNING else TUNED + PUT_ASIDE
    rng = np.random.default_rng(number)
    return with_some_form(kinds[number % len(kinds)](rng), rng)


def with_some_form(task: Task, rng: np.random.Generator) -> Task:
    changes = {
        "amounts": {},
        "labels": {"form": "labels"},
        "static": {"static": int(rng.integers(1, 4))},
        "jitter": {"jitter": 0.1},
        "noisy pay": {"reward_noise": task.reward_noise or 0.1},
    }
    change = list(changes)[rng.integers(len(changes))]
    return replace(task, name=f"{task.name}, {change}", **changes[change])
