"""Runs the cluster-binning study."""

import numpy as np
import pandas as pd

from analysis.binning import diagnostics, maps, tuning
from analysis.binning.axes import monthly_heap
from analysis.binning.basis import basis_fitness
from analysis.binning.bins import Cells
from analysis.binning.candidates import HOLDS
from analysis.binning.diagnostics import ARTICLE, EXPERT, NEAREST, TUNED, UNIT
from analysis.binning.features import find_features
from analysis.binning.grid import expert_edges, grid_table, rate_year, unit_edges
from analysis.binning.poisson import FULL_CREDIBILITY, interval
from analysis.binning.results import BinningResults
from analysis.binning.spells import Spells
from analysis.binning.stationary import stationary_tables
from analysis.inputs.policies.experience import Experience
from analysis.parallel import single_threaded
from analysis.progress import step
from analysis.seeds import stream
from schemas.binning import BinningSettings

OLDEST_PLAUSIBLE, MOST_STATUSES = 110, 30


def bin_experience(experience: Experience, settings: BinningSettings, min_cell: int) -> BinningResults:
    with single_threaded():
        return _bin_experience(experience, settings, min_cell)


def _bin_experience(experience: Experience, settings: BinningSettings, min_cell: int) -> BinningResults:
    spells, seed = Spells.from_frame(experience.spells), settings.seed
    factors: list[str] = list(settings.factors)
    amount = experience.spells["amount"].to_numpy() if "amount" in experience.spells else None
    year, ranges = rate_year(factors), {factor: spells.bulk(factor, min_cell) for factor in factors}
    claims, exposure = int(spells.claim.sum()), float((spells.stop - spells.start).sum())

    step("Choosing the bins")
    sample = tuning.sample(spells, seed)
    given = (
        {str(factor): settings.weights[factor] for factor in settings.factors} if settings.weights else None
    )
    choice = tuning.choose(sample, factors, given, settings.bins, seed)

    step("Binning")
    grids = {UNIT: {factor: unit_edges(spells, factor) for factor in factors}}
    if settings.expert:
        grids = {
            EXPERT: {str(f): expert_edges(spells, f, breaks) for f, breaks in settings.expert.items()}
        } | grids
    grid_tables = {name: grid_table(spells, edges, year, amount) for name, edges in grids.items()}
    cells, equal = Cells(spells, choice.weights, amount), dict.fromkeys(factors, 1.0)
    article_cells = cells if choice.weights == equal else Cells(spells, equal)
    # Like for like: the article's method gets as many bins as the unit grid has cells, where claims allow.
    article_count = settings.bins or min(
        len(grid_tables[UNIT]), max(claims // tuning.FEWEST_CLAIMS_A_BIN, 1), tuning.MOST_BINS
    )
    clusters = {ARTICLE: article_cells.merge(article_count), TUNED: cells.merge(choice.count)}
    tuned, bins = clusters[TUNED], clusters[TUNED].table(ranges)
    totals = {
        name: (table["claims"].to_numpy(), table["exposure"].to_numpy())
        for name, table in grid_tables.items()
    }
    totals[NEAREST] = article_cells.claims, article_cells.exposure
    evenness = diagnostics.evenness(
        totals | {name: (b.claims, b.exposure) for name, b in clusters.items()}, claims, exposure
    )

    step("Testing features")
    candidates, trends = find_features(spells, ranges, seed)
    features = candidates[candidates["verdict"] == HOLDS].drop(columns="verdict").reset_index(drop=True)
    contenders = {ARTICLE: (equal, article_count), TUNED: (choice.weights, choice.count)}
    league = diagnostics.league_table(sample, grids, contenders, seed + 1)
    counts = sorted({*tuning.count_ladder(sample, 2**0.5), choice.count})
    aids = diagnostics.count_aids(
        cells if len(sample) == len(spells) else Cells(sample, choice.weights), counts
    )
    trials = choice.trials[(choice.trials[factors] == [choice.weights[f] for f in factors]).all(axis=1)]
    by_ranking, by_levels, by_years = stationary_tables(spells, experience.groups, tuned, year, amount, seed)
    nothing = pd.DataFrame(columns=["claims", "expected"])
    basis_cells, basis_bins, basis_bands, verdict = (
        (nothing, nothing, nothing, None)
        if experience.basis is None
        else basis_fitness(spells, experience.groups, experience.basis, tuned)
    )

    # The factor that matters most goes along the page.
    pull = {f: choice.weights[f] * (high - low) for f, (low, high) in ranges.items()}
    lead = (
        features["factor"][0]
        if len(features)
        else max(factors, key=pull.__getitem__)
        if len(bins) > 1
        else year
    )
    shown = {f: ranges[f] for f in sorted(factors, key=lambda f: (f != lead, -pull[f]))}
    years = grid_table(spells, {year: grids[UNIT][year]}, year, amount)
    lower, upper = interval(np.array([claims]), np.array([exposure]))
    ledger = experience.ledgers["policies"]
    summary = {
        "claims": claims,
        "exposure": exposure,
        "bins": len(bins),
        "weights": choice.weights,
        "rate": claims / exposure,
        "lower": lower[0],
        "upper": upper[0],
        "q": claims / years["initial_exposure"].sum(),
        "amount_rate": None
        if amount is None or not amount.any()
        else bins["claim_amount"].sum() / bins["amount_exposure"].sum(),
        "policies": int(np.count_nonzero(np.bincount(spells.policy))),
        "claims_without_exposure": int((spells.claim & (spells.stop == spells.start)).sum()),
        "implausible_ages": int((spells.origin["age"] + spells.start > OLDEST_PLAUSIBLE).sum())
        if "age" in factors
        else 0,
        "factors": list(shown),
        "ranges": shown,
        "rate_year": year,
        "heaped": [f for f in shown if monthly_heap(spells.claims.ends([f])[:, 0]) is not None],
        "other_statuses": experience.other_statuses[:MOST_STATUSES],
        "distance_elbow": diagnostics.distance_elbow(aids),
        "sampled": len(sample) < len(spells),
        "limits": {
            "folds": tuning.FOLDS,
            "sampled_claims": tuning.SAMPLED_CLAIMS,
            "sampled_others": tuning.SAMPLED_OTHERS,
            "full_credibility": FULL_CREDIBILITY,
        },
        "basis": verdict,
    }
    drawn = stream(seed, "drawn claims").permutation(claims)[:4000]
    return BinningResults(
        summary=summary,
        model={
            "factors": factors,
            "weights": cells.sites.weights,
            "extent": {f: spells.extent(f) for f in factors},
            "rates": bins["rate"].tolist(),
        },
        bins=bins,
        sites=pd.DataFrame(cells.sites.places, columns=cells.sites.factors).assign(
            bin=tuned.of_site + 1, claims=cells.claims, exposure=cells.exposure
        ),
        article_bins=clusters[ARTICLE].table(ranges),
        unit_bins=grid_tables[UNIT],
        expert_bins=grid_tables.get(EXPERT, pd.DataFrame(columns=["claims", "exposure", "rate"])),
        years=years,
        features=features,
        candidates=candidates,
        trends=trends,
        profiles=maps.profiles(spells, shown, tuned, year),
        league=league,
        trials=choice.trials,
        aids=aids.merge(trials[["bins", "deviance_saved"]], how="outer"),
        evenness=evenness,
        rate_map=maps.rate_map(
            spells, shown, {name: (grids[name], grid_tables[name]) for name in grids}, clusters, article_cells
        ),
        cell_map=maps.cell_map(clusters[ARTICLE], shown),
        claim_points=pd.DataFrame(spells.claims.ends(factors)[np.sort(drawn)], columns=factors),
        by_ranking=by_ranking,
        by_levels=by_levels,
        by_years=by_years,
        basis_cells=basis_cells,
        basis_bins=basis_bins,
        basis_bands=basis_bands,
        reconciliation=ledger.reconciliation(1),
        excluded=pd.concat([each.excluded_rows() for each in experience.ledgers.values()], ignore_index=True),
    )
