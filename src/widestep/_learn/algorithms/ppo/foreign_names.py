"""Advice for the names in the PPO of Stable-Baselines3 and CleanRL that ours lacks or spells differently."""

_ADVICE = {
    # These have another name here.
    "n_envs": "use num_envs",
    "num_steps": "use n_steps",
    "update_epochs": "use n_epochs",
    "clip_coef": "use clip_range",
    "anneal_lr": "use anneal",
    "lr": "use learning_rate",
    "minibatch_size": "use batch_size",
    "num_minibatches": "use batch_size, which is the number of samples in one minibatch",
    "net_arch": "use hidden, such as (64, 64)",
    "activation_fn": "use activation, such as 'relu'",
    "policy_kwargs": "use hidden, activation and log_std_init",
    "lr_schedule": "use anneal, or assign learning_rate in a callback",
    "eval_freq": "use evaluate_every",
    "norm_obs norm_reward": "normalize switches the normalisation of observations and of rewards together",
    # Our PPO lacks these.
    "normalize_advantage normalize_advantages norm_adv": "advantages are always normalised within each minibatch",
    "clip_range_vf clip_vloss": "values are never clipped",
    "clip_obs clip_reward": "the clipping that comes with normalize is fixed",
    "target_kl": "every update runs all of its n_epochs",
    "ortho_init": "weights always start orthogonal",
    "use_sde sde_sample_freq": "there is no state-dependent exploration",
    "optimizer_class optimizer_kwargs": "the optimiser is always Adam, with an epsilon of 1e-5",
    "rollout_buffer_class rollout_buffer_kwargs": "to collect rollouts in your own way, pass them to update",
    "stats_window_size": "the means in history cover the latest 100 episodes",
    "device cuda": "training always runs on the CPU",
    "torch_deterministic": "the seed alone determines a run",
    "verbose": "pass progress_bar=True to learn",
    "tensorboard_log track": "log the agent's history from a callback",
    # These are given in another place.
    "env envs env_id": "the envs are the first argument of PPO, and set_env replaces them",
    "observation_space action_space": "the spaces are those of the envs",
    "backend": "give it to make_vec, since the agent uses the backend of its envs",
    "log_std": "it is learned, starting from log_std_init",
    "total_timesteps": "pass it to learn",
    "seed num_threads": "pass it to PPO",
}
FOREIGN_NAMES = {name: advice for names, advice in _ADVICE.items() for name in names.split()}
