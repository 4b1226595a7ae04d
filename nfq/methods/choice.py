"""The method that a config asks for, or that a policy's file names."""

from nfq.base.archive import Json
from nfq.base.errors import InputError, explain
from nfq.base.imports import import_from_user
from nfq.config import Config
from nfq.methods.actor_critic import ActorCritic
from nfq.methods.factored_q import FactoredQ
from nfq.methods.method import Method
from nfq.methods.paper import PaperNfq
from nfq.methods.q_learning import QLearning
from nfq.networks.module_source import Trust
from nfq.spaces.observations import Spaces

BUILT_IN = QLearning, PaperNfq, ActorCritic, FactoredQ


def build_method(config: Config, spaces: Spaces) -> Method:
    kind: type[Method] = PaperNfq if config.net.paper else QLearning
    if config.fit.method:
        kind = _imported(config.fit.method)
    elif config.actions == "continuous":
        kind = ActorCritic
    elif config.actions == "factored":
        kind = FactoredQ
    return kind.build(config, spaces)


def describe_method(method: Method) -> Json:
    saved = {"layout": method.network.describe(), "advantage": method.advantage}
    if type(method) not in BUILT_IN:
        saved["method"] = f"{type(method).__module__}:{type(method).__qualname__}"
    return saved


def read_method(saved: Json, trust: Trust) -> Method:
    layout, name = saved["layout"], saved.get("method")
    if name and not (trust.trust_code or name == trust.method):
        raise InputError(
            f"This policy needs fit.method={name!s:.200}, and importing that runs its code. If you "
            "trust it, use nfq.load_policy(run, trust_code=True). A command imports it only if "
            "given the run's folder."
        )
    kind: type[Method] = PaperNfq if layout.get("paper") else QLearning
    if name:
        kind = _imported(name)
    elif "actor" in layout:
        kind = ActorCritic
    elif "trunk" in layout:
        kind = FactoredQ
    return kind.read_from(layout, saved["advantage"], trust)


def _imported(name: str) -> type[Method]:
    try:
        kind = import_from_user(name)
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot import fit.method={name}: {explain(error):.600}") from None
    if not (isinstance(kind, type) and hasattr(kind, "losses")):
        raise InputError(f"fit.method={name} must be module:Class, such as a kind of QLearning.")
    return kind
