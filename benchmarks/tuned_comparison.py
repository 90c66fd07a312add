"""`tuned` beside `cmaes` on its own network and on that of `tuned`, for docs/setups.md."""

from timing import ONE_POLE, ONE_POLE_NO_VELOCITY, TWO_POLES, TWO_POLES_NO_VELOCITY

import gx_cartpole as gx

# Each task in the setup that has the lowest published mean.
TASKS = [
    (ONE_POLE, {"setup": "igel2009"}),
    (ONE_POLE_NO_VELOCITY, {"setup": "gomez2008"}),
    (TWO_POLES, {"setup": "igel2009"}),
    (TWO_POLES_NO_VELOCITY, {"setup": "igel2009", "fitness": "steps"}),
    (TWO_POLES_NO_VELOCITY, {"setup": "igel2009"}),
    (TWO_POLES_NO_VELOCITY, {"setup": "stanley2002", "max_evaluations": 20_000}),
]

if __name__ == "__main__":
    for env_id, keywords in TASKS:
        arguments = {"seeds": range(5001, 5101), "workers": 2, "progress": False, **keywords}
        tuned = gx.study(env_id, "tuned", **arguments)
        network = tuned.results[0].policy.network
        others = [gx.study(env_id, "cmaes", network=x, **arguments) for x in (network, None)]
        print(tuned.env_label)
        for study in (tuned, *others):
            print(
                "  {agent:<6}{network:<45}{solved}/{runs}, mean {mean_evaluations:,.1f} "
                "({evaluations_low:,.1f} to {evaluations_high:,.1f}), "
                "test steps {mean_test_steps:,.0f}".format(**study.summary())
            )
