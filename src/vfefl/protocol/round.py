"""The server's side of a round, from the ciphertexts to the step."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from py_arkworks_bls12381 import G2Point

from vfefl import ccdvfe
from vfefl.ccdvfe.ciphertext import Ciphertext
from vfefl.ccdvfe.keyshare import SHARE_SIZE, weighted_commitments
from vfefl.ccdvfe.statement import Shape
from vfefl.errors import InputError, RoundSkipped, check_type
from vfefl.parallel import using_threads
from vfefl.proofs.claims import Claim
from vfefl.protocol.epoch import Epoch
from vfefl.protocol.federation import Federation
from vfefl.protocol.messages import (
    CiphertextRequest,
    Exchange,
    KeyShareRequest,
    ask,
    checked_replies,
)
from vfefl.protocol.poll import Poll
from vfefl.updates.rules import Rule
from vfefl.updates.tally import NO_REPLY, Baseline, RoundResult, check_quorum


@dataclass(frozen=True)
class RoundPlan:
    federation: Federation
    epoch: Epoch
    number: int
    rule: Rule
    workers: int


class OpenRound:
    """A round that awaits its ciphertexts. Send `requests`, then pass the replies to `finish`."""

    def __init__(
        self,
        plan: RoundPlan,
        baseline: Baseline | RoundSkipped,
        model: bytes,
        clients: Collection[str],
    ) -> None:
        self._plan, self._baseline, self._clients = plan, baseline, clients
        self._finished = False
        self.number = plan.number
        self.requests: dict[str, bytes] = {}
        if isinstance(baseline, Baseline):
            request = CiphertextRequest(
                plan.federation.digest,
                plan.epoch.id,
                plan.number,
                model,
                baseline.encoding.cipher,
                baseline.layout,
                baseline.yardstick.baseline.data.cast("B"),
            )
            enrolled = [client for client in plan.epoch.dealings if client in clients]
            self._poll = Poll(plan.federation, request, enrolled)
            self._parameters = ccdvfe.setup(plan.epoch.id, plan.number, self._poll.topic.digest)
            self.requests = dict(self._poll.requests)

    def finish(self, replies: Mapping[str, bytes], exchange: Exchange) -> RoundResult[str]:
        """Verify the ciphertexts, ask the holders for key shares, and decrypt."""
        if self._finished:
            raise InputError("this round is finished, and its weights cannot be chosen again")
        replies = checked_replies(replies)
        check_type("exchange", exchange, Callable, "a function")
        self._finished = True
        result: RoundResult[str] = RoundResult(round=self.number)
        with result.recording_skip():
            if isinstance(self._baseline, RoundSkipped):
                raise self._baseline
            baseline, plan = self._baseline, self._plan
            ciphertexts = self._verify(baseline, replies, result)
            scores = {client: ciphertext.score for client, ciphertext in ciphertexts.items()}
            result.weigh(plan.rule, scores, plan.federation.crowd)
            shares = self._gather_shares(exchange, result)
            summed = [ciphertexts[client] for client, weight in result.weights.items() if weight]
            weights = [weight for weight in result.weights.values() if weight]
            with using_threads(plan.workers):
                key = ccdvfe.dkey_comb([c.envelope for c in summed], weights, shares)
                total = ccdvfe.decrypt(baseline.encoding, summed, weights, key)
            result.update = baseline.rescale(total, weights)
        return result

    def _verify(
        self, baseline: Baseline, replies: Mapping[str, bytes], result: RoundResult[str]
    ) -> dict[str, Ciphertext]:
        commitments = self._plan.epoch.commitments

        def check(client: str, body: memoryview) -> tuple[Ciphertext, list[Claim]]:
            key = commitments[client][0]
            return ccdvfe.verify_ct(self._parameters, baseline.yardstick, client, key, body)

        with using_threads(self._plan.workers):
            valid, failed = self._poll.collect(
                replies, Shape(baseline.encoding).message_size, check
            )
        result.bytes_received += sum(len(replies[client]) for client in valid | failed)
        for client in self._clients:
            if client not in valid:
                missing = NO_REPLY if client in commitments else "is not enrolled"
                result.excluded[client] = failed.get(client, missing)
        return valid

    def _gather_shares(self, exchange: Exchange, result: RoundResult[str]) -> dict[int, G2Point]:
        federation, epoch = self._plan.federation, self._plan.epoch
        weights = bytes(result.weights.get(dealer, 0) for dealer in epoch.dealings)
        commitments = weighted_commitments(list(epoch.commitments.values()), weights)

        def check(holder: str, body: memoryview) -> tuple[G2Point, list[Claim]]:
            number = federation.holder_number(holder)
            return ccdvfe.verify_dk(self._parameters, weights, holder, number, commitments, body)

        task = self._poll.topic.digest
        request = KeyShareRequest(federation.digest, epoch.id, self.number, task, weights)
        poll = Poll(federation, request, epoch.holders)
        replies = ask(exchange, poll.requests)
        valid, failed = poll.collect(replies, SHARE_SIZE, check)
        result.bytes_received += sum(len(replies[holder]) for holder in valid | failed)
        for holder, reason in failed.items():
            result.excluded.setdefault(holder, f"key share: {reason}")
        check_quorum(len(valid), federation.quorum)
        chosen = list(valid)[: federation.quorum]
        return {federation.holder_number(holder): valid[holder] for holder in chosen}
