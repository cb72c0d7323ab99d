"""`alphacfg`: each trial is one episode of tree search over a grammar. Each round:

1. Run an episode per trial, from the start symbol or from a masked formula (`mcts`, `masking`).
2. Reward each complete formula (`objectives`). A dead end gets -1 and uses no budget.
3. Train the network on the replay buffer (`network`).
"""

from collections import deque
from collections.abc import Sequence
from importlib.util import find_spec
from random import Random

import numpy as np

from goant.baselines.alphacfg import objectives
from goant.baselines.alphacfg.language import Derivation, Language
from goant.baselines.alphacfg.masking import mask_formula
from goant.baselines.alphacfg.mcts import Episode, SearchCoroutine, TreeSearch, run_coroutines
from goant.baselines.alphacfg.objectives import ORIGINAL_TRIAL, RefinementObjective
from goant.baselines.alphacfg.options import AlphaCfgOptions
from goant.errors import FormulaError, SettingsError
from goant.formula.parser import bind_names, parse
from goant.formula.productions import sample_item
from goant.formula.simplify import canonical
from goant.formula.tree import Formula
from goant.formula.variation import replace_subtree
from goant.search.novelty import SeenFormulaSet
from goant.search.strategy import SearchContext, Strategy
from goant.search.trial import Proposal, Trial

if find_spec("torch") is None:
    raise SettingsError("method='alphacfg' requires PyTorch: pip install 'goant[alphacfg]'")

from goant.baselines.alphacfg.network import PolicyValueNetwork, TrainingExample, use_single_thread

_ORIGIN = "alphacfg"
_MAX_EPISODES_PER_TRIAL = 3
_DEAD_END_REWARD = -1.0
_MIN_MEAN_REWARD = 1e-3


class AlphaCfg(Strategy):
    """Raises `FormulaError` if `options.refine` is invalid or references no field."""

    Options = AlphaCfgOptions

    def __init__(self, context: SearchContext, options: AlphaCfgOptions) -> None:
        self._context = context
        self._options = options
        self._language = language = Language(context.grammar, options.grammar, options.max_length)
        self._objective = _create_objective(context, options)
        self._search = TreeSearch(
            language, self._extract_unseen_formula, options.simulations, options.exploration
        )
        seed = context.create_stream("alphacfg/network", 0).getrandbits(63)
        self.network = PolicyValueNetwork(language, options.embedding, options.learning_rate, seed)
        self._seen = SeenFormulaSet()
        self._pending_episodes: dict[int, Episode] = {}
        self._replay_buffer: deque[TrainingExample] = deque(maxlen=options.replay)
        self._total_reward = 0.0
        self._step_count = 0

    def ask(self, numbers: range) -> list[Proposal]:
        with use_single_thread():
            return run_coroutines(list(map(self._propose_formula, numbers)), self.network.predict)

    def tell(self, trials: Sequence[Trial]) -> None:
        rewards = [self._objective.record_trial(trial) for trial in trials]
        trial_count = trials[-1].number
        self._total_reward += sum(rewards)
        mean_reward = max(self._total_reward / trial_count, _MIN_MEAN_REWARD)
        for trial, reward in zip(trials, rewards, strict=True):
            episode = self._pending_episodes.pop(trial.number, Episode(trial.proposal.formula, []))
            self._store_episode(episode, reward, reward / mean_reward)
        if trial_count < self._context.settings.budget:
            self._train_network(trial_count)

    def _propose_formula(self, trial_number: int) -> SearchCoroutine[Proposal]:
        objective, rng = self._objective, self._context.create_stream(_ORIGIN, trial_number)
        if isinstance(objective, RefinementObjective) and trial_number == ORIGINAL_TRIAL:
            self._seen.add(Proposal(canonical(objective.original), _ORIGIN))
            return Proposal(objective.original.unsigned, "original")
        noise_rng = np.random.default_rng(rng.getrandbits(64))
        for _ in range(_MAX_EPISODES_PER_TRIAL):
            start, edit, parents = self._sample_start(trial_number, rng)
            episode = yield from self._search.run_episode(start, noise_rng)
            if episode.formula is None:
                self._store_episode(Episode(None, episode.steps[-1:]), _DEAD_END_REWARD, 0)
            # Another episode of this round may have derived the same formula first.
            elif (proposal := Proposal(episode.formula, _ORIGIN, edit, parents)) not in self._seen:
                self._pending_episodes[trial_number] = episode
                return self._seen.add(proposal)
        return self._seen.sample_unseen(
            lambda: self._derive_randomly(trial_number, rng),
            # A formula of depth 1 satisfies every valid `max_length`.
            lambda: Proposal(self._context.grammar.sample(rng, 1), _ORIGIN, "fresh"),
        )

    def _sample_start(self, number: int, rng: Random) -> tuple[Derivation, str, tuple[int, ...]]:
        """Return trial `number`'s initial derivation, edit name and parent trial numbers."""
        if parent := self._objective.select_parent(number, rng):
            formula, parent_number = parent
            if masked := mask_formula(formula, self._language, self._objective.limits, rng):
                return masked[1], f"masked {masked[0]}", (parent_number,)
        return self._language.start_symbol, "derived", ()

    def _derive_randomly(self, trial_number: int, rng: Random) -> Proposal | None:
        derivation: Derivation | None
        derivation, edit, parents = self._sample_start(trial_number, rng)
        while derivation and (rules := self._language.list_legal_rules(derivation)):
            derivation = self._language.apply_rule(derivation, sample_item(rng, rules))
        formula = self._extract_unseen_formula(derivation) if derivation else None
        return Proposal(formula, _ORIGIN, f"{edit}, unguided", parents) if formula else None

    def _extract_unseen_formula(self, derivation: Derivation) -> Formula | None:
        target, subtree, _ = derivation
        if not isinstance(subtree, Formula):
            return None
        full_formula = replace_subtree(target.host or subtree, target.path, subtree)
        formula = self._objective.accept_formula(full_formula)
        return None if formula is None or formula.text in self._seen.texts else formula

    def _store_episode(self, episode: Episode, reward: float, relative_reward: float) -> None:
        """Append to the replay buffer. `relative_reward` is `reward` over the mean reward."""
        imitation = self._options.imitation
        for step in episode.steps:
            policy = (1 - imitation) * step.visit_shares
            policy[step.action] += imitation * relative_reward
            self._replay_buffer.append(TrainingExample(step.tree, step.rules, policy, reward))
        if episode.formula is not None:
            self._replay_buffer.append(TrainingExample(episode.formula, (), np.empty(0), reward))

    def _train_network(self, trial_count: int) -> None:
        rng = self._context.create_stream("replay", trial_count)
        examples, step_count = list(self._replay_buffer), round(self._options.steps * trial_count)
        with use_single_thread():
            for _ in range(self._step_count, step_count):
                self.network.train_batch(rng.choices(examples, k=self._options.batch))
        self._step_count = step_count


def _create_objective(context: SearchContext, options: AlphaCfgOptions) -> objectives.Objective:
    if options.refine is None:
        return objectives.DiscoveryObjective(context, options)
    vocabulary = context.grammar.vocabulary
    groups = dict.fromkeys(filter(None, (*vocabulary.groups, context.panel.industry)))
    formula = bind_names(parse(options.refine), vocabulary.fields, groups)
    if not formula.fields:
        raise FormulaError(f"refine={options.refine!r} reads no field; expected at least one.")
    return RefinementObjective(formula, context.grammar, options.kinship)
