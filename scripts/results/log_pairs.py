"""A generator of pairs: a small stochastic task with an exact optimum, and a log of it.

The logger follows a policy of some skill, and takes a random action in a share of its steps.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import small_tasks
from small_tasks import Event, State, Task

ERRORS = 0.02, 0.05, 0.1, 0.2, 0.5, 1.0
ROWS = 1000, 3000, 10_000, 30_000, 100_000
BLUNDERS = 0.3, 1, 2, 4, 30  # the noise on the logger's values, in usual gaps between actions
GAMMA = 0.993  # nfq's default
SWEEPS = 1000
NOTHING = 0.05  # of a grade


def _poisson(mean: float, most: int) -> list[float]:
    chances = [math.exp(-mean) * mean**n / math.factorial(n) for n in range(most)]
    return [*chances, 1 - sum(chances)]


def shop(rng: np.random.Generator) -> Task:
    """Order stock at a fixed cost for each delivery, against a random demand."""
    shelf, crate = int(rng.integers(10, 26)), int(rng.integers(2, 5))
    demands, delivery = _poisson(rng.uniform(1.5, 4), 9), rng.uniform(1, 4)
    holding = rng.uniform(0.05, 0.25)

    def rules(state: State, action: int) -> list[Event]:
        stock = min(state[0] + crate * action, shelf)
        cost = crate * action + delivery * (action > 0) + holding * stock
        sales = [(chance, min(demand, stock)) for demand, chance in enumerate(demands)]
        return [(chance, (stock - sold,), 2.5 * sold - cost) for chance, sold in sales]

    return Task("shop", (0,), int(rng.integers(3, 7)), 100, rules)


def queues(rng: np.random.Generator) -> Task:
    """One server for two queues. Changing over takes a step."""
    room, arrivals = int(rng.integers(4, 8)), rng.uniform(0.15, 0.3, 2)
    service, waiting = rng.uniform(0.4, 0.5), (1, rng.uniform(1, 4))

    def rules(state: State, action: int) -> list[Event]:
        lengths = np.array(state[:2])
        served = np.eye(2, dtype=int)[action] * (action == state[2])
        changes = [(arrivals[0], (1, 0)), (arrivals[1], (0, 1)), (service, -served)]
        changes.append((max(1 - arrivals.sum() - service, 0), (0, 0)))
        total, cost = sum(chance for chance, _ in changes), float(lengths @ waiting)
        return [
            (chance / total, (*(lengths + change).clip(0, room).tolist(), action), -cost)
            for chance, change in changes
        ]

    return Task("queues", (0, 0, 0), 2, 150, rules)


def garnet(rng: np.random.Generator) -> Task:
    """Archibald et al.'s (1995) random task: no state says anything about its neighbours."""
    size, actions = int(rng.integers(10, 41)), int(rng.integers(2, 6))
    targets = rng.integers(size, size=(size, actions, 3))
    chances, pay = rng.dirichlet(np.ones(3), (size, actions)), rng.normal(size=(size, actions))

    def rules(state: State, action: int) -> list[Event]:
        pair = state[0], action
        return [
            (p, (int(x),), pay[pair]) for p, x in zip(chances[pair], targets[pair], strict=True)
        ]

    return Task("garnet", (0,), actions, 100, rules, reward_noise=rng.uniform(0, 1))


def battery(rng: np.random.Generator) -> Task:
    """Buy, hold or sell, at a price that wanders about its mean."""
    capacity, prices = int(rng.integers(3, 9)), int(rng.integers(5, 10))
    efficiency = rng.uniform(0.75, 0.95)

    def rules(state: State, action: int) -> list[Event]:
        charge, price = state
        bought = min(max(charge + action - 1, 0), capacity) - charge
        pay = -bought * (1 + price) * (1 if bought > 0 else efficiency)
        weights = np.exp(-np.square(np.arange(prices) - 0.7 * price - 0.15 * prices) / 4)
        return [(w / weights.sum(), (charge + bought, at), pay) for at, w in enumerate(weights)]

    return Task("battery", (0, prices // 2), 3, 100, rules)


def fishery(rng: np.random.Generator) -> Task:
    """Choose the share to catch. The rest grows at random, and a stock of none never recovers."""
    most, shares = int(rng.integers(12, 31)), np.linspace(0, 0.6, rng.integers(3, 7))
    growth = rng.uniform(0.3, 0.8)

    def rules(state: State, action: int) -> list[Event]:
        caught = round(shares[action] * state[0])
        left = state[0] - caught
        mean = left + growth * left * (1 - left / most)
        stocks = [min(round(mean + shift), most) for shift in range(-2, 3)]
        return [(0.2, (stock,) if stock > 0 else None, caught) for stock in stocks]

    return Task("fishery", (most // 2,), len(shares), 100, rules)


TUNED = (
    *(small_tasks.maze, small_tasks.decoy, small_tasks.river, small_tasks.seats),
    *(small_tasks.drift, shop, queues, garnet),
)
PUT_ASIDE = small_tasks.pits, small_tasks.wear, battery, fishery


def best_q(moves: np.ndarray, rewards: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """[states, actions], by value iteration. A state with no known action pays the mean reward."""
    values, unknown = np.zeros(len(moves)), rewards[is_known].mean() / (1 - GAMMA)
    flat = moves.reshape(-1, len(moves))
    for _ in range(SWEEPS):
        q = np.where(is_known, rewards + GAMMA * (flat @ values).reshape(rewards.shape), -np.inf)
        values = np.where(is_known.any(1), q.max(1), min(unknown, 0))
    return q


@dataclass
class Pair:
    task: Task
    habits: np.ndarray  # [states, actions], the logger without its errors
    errors: float
    # Each of these has an entry for each row. A state is its place in `task.states`.
    state: np.ndarray
    next_state: np.ndarray
    columns: dict[str, np.ndarray]

    @property
    def logger(self) -> np.ndarray:
        return (1 - self.errors) * self.habits + self.errors / self.task.actions

    def counted_policy(self) -> np.ndarray:
        """The exact solution of the log's counted model. It is told the true states."""
        action, ended = self.columns["action"], self.columns["terminated"]
        tries, rewards = np.zeros((2, *self.habits.shape))
        moves = np.zeros((*tries.shape, len(tries)))
        np.add.at(tries, (self.state, action), 1)
        np.add.at(rewards, (self.state, action), self.columns["reward"])
        np.add.at(moves, (self.state, action, self.next_state), ~ended)
        q = best_q(moves / tries.clip(1)[..., None], rewards / tries.clip(1), tries > 0)
        choice = np.where(tries.any(1), q.argmax(1), tries.sum(0).argmax())
        return np.eye(self.task.actions)[choice]


def _stochastic_task(number: int, rng: np.random.Generator, blur: float) -> Task:
    kinds = TUNED if number >= small_tasks.FIRST_FOR_TUNING else TUNED + PUT_ASIDE
    while True:
        task = kinds[number % len(kinds)](rng)
        if any(len(events) > 1 for events in task.events.values()):
            break
    task = replace(task, jitter=blur) if blur else small_tasks.with_some_form(task, rng)
    if task.name.startswith("garnet") and task.form != "labels":  # its states have no order
        return replace(task, name="garnet, labels", form="labels", jitter=0, static=0)
    return task


def _habits(task: Task, rng: np.random.Generator) -> np.ndarray:
    moves, rewards = task.tables
    q = best_q(moves, rewards, np.ones(rewards.shape, bool))
    gap = np.median(q.max(1) - q.mean(1))
    guess = q + rng.choice(BLUNDERS) * gap / 2 * rng.normal(size=q.shape)
    return np.eye(task.actions)[guess.argmax(1)]


def draw(number: int, blur: float = 0) -> Pair:
    """The numbers for tuning never give a kind that was put aside. `blur` sets the jitter."""
    rng = np.random.default_rng([number, 1])
    while True:
        pair = _any_pair(number, rng, blur)
        # Where neither differs from a constant action, the log has found no reward to learn from.
        if any(abs(pair.task.grade(x)) > NOTHING for x in (pair.logger, pair.counted_policy())):
            return pair


def _any_pair(number: int, rng: np.random.Generator, blur: float) -> Pair:
    task = _stochastic_task(number, rng, blur)
    habits, errors, count = _habits(task, rng), rng.choice(ERRORS), rng.choice(ROWS)
    habit, place = habits.argmax(1), {state: at for at, state in enumerate(task.states)}
    env, rows, episode = small_tasks.Env(task), [], 0
    obs, _ = env.reset(seed=number)
    age = 0
    for _ in range(count):
        state = place[env.state]
        action = int(rng.integers(task.actions)) if rng.random() < errors else habit[state]
        next_obs, reward, ended, _, _ = env.step(action)
        rows.append((state, place[env.state], episode, obs, action, reward, next_obs, ended))
        obs, age = next_obs, age + 1
        if ended or age == task.steps:
            (obs, _), age, episode = env.reset(), 0, episode + 1
    state, next_state, *columns = map(np.array, zip(*rows, strict=True))
    names = "episode", "obs", "action", "reward", "next_obs", "terminated"
    return Pair(task, habits, errors, state, next_state, dict(zip(names, columns, strict=True)))
