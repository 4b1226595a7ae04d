"""A small stochastic task that dynamic programming solves exactly: a machine that wears out."""

import numpy as np

STATES, ACTIONS, GAMMA = 6, ["push", "repair", "run"], 0.9


def _model():
    """Chances [action, state, next state] and mean rewards [action, state]."""
    wear = np.arange(STATES)
    stay, worse = np.eye(STATES), np.eye(STATES)[np.minimum(wear + 1, STATES - 1)]
    repair = 0.9 * stay[[0] * STATES] + 0.1 * stay
    chances = np.stack([0.4 * stay + 0.6 * worse, repair, 0.85 * stay + 0.15 * worse])
    output = np.array([2.0, 2.0, 1.8, 0.4, 0.2, 0.0])
    return chances, np.stack([1.6 * output, -0.5 + 0 * output, output])


CHANCES, REWARDS = _model()


def exact_q(choices=None):
    """[state, action]: the optimal values, or those of a policy given as an action per state."""
    q = np.zeros((STATES, len(ACTIONS)))
    for _ in range(500):
        value = q.max(1) if choices is None else q[np.arange(STATES), choices]
        q = (REWARDS + GAMMA * CHANCES @ value).T
    return q


def random_log(episodes=400, length=50, seed=0, shares=(0.4, 0.2, 0.4)):
    rng, state, steps = np.random.default_rng(seed), np.zeros(episodes, int), []
    for _ in range(length):
        action = rng.choice(len(ACTIONS), episodes, p=shares)
        following = (CHANCES[action, state].cumsum(1) > rng.random((episodes, 1))).argmax(1)
        reward = REWARDS[action, state] + 0.3 * rng.normal(size=episodes)
        steps.append((np.arange(episodes), state, action, reward, following))
        state = following
    episode, state, action, reward, following = (
        np.stack(x, 1).ravel() for x in zip(*steps, strict=True)
    )
    action = np.array(ACTIONS)[action]
    return dict(episode=episode, wear=state, action=action, reward=reward, next_wear=following)
