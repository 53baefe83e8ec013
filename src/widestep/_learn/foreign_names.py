"""Advice for the names in Stable-Baselines3 and CleanRL that our agents lack or spell differently."""


def _by_name(advice: dict[str, str]) -> dict[str, str]:
    return {name: text for names, text in advice.items() for name in names.split()}


_FOR_ALL = {
    "n_envs": "use num_envs",
    "anneal_lr": "use anneal",
    "lr": "use learning_rate",
    "net_arch": "use hidden, such as (64, 64)",
    "activation_fn": "use activation, such as 'relu'",
    "lr_schedule": "use anneal, or assign learning_rate in a callback",
    "eval_freq": "use evaluate_every",
    "clip_obs clip_reward": "the clipping that comes with normalize is fixed",
    "use_sde sde_sample_freq use_sde_at_warmup": "there is no state-dependent exploration",
    "stats_window_size": "the means in history cover the latest 100 episodes",
    "device cuda": "training always runs on the CPU",
    "torch_deterministic": "the seed alone determines a run",
    "verbose": "pass progress_bar=True to learn",
    "tensorboard_log track": "log the agent's history from a callback",
    # These are given in another place.
    "env envs env_id": "the envs are the agent's first argument, and set_env replaces them",
    "observation_space action_space": "the spaces are those of the envs",
    "backend": "give it to make_vec, since the agent uses the backend of its envs",
    "total_timesteps": "pass it to learn",
    "seed num_threads preset": "pass it when you make the agent",
}

FOR_PPO = _by_name(
    _FOR_ALL
    | {
        "num_steps": "use n_steps",
        "update_epochs": "use n_epochs",
        "clip_coef": "use clip_range",
        "minibatch_size": "use batch_size",
        "num_minibatches": "use batch_size, which is the number of samples in one minibatch",
        "policy_kwargs": "use hidden, activation, ortho_init and log_std_init",
        "norm_obs norm_reward": "normalize switches the normalisation of observations and of rewards together",
        "normalize_advantages norm_adv": "use normalize_advantage",
        "clip_vloss": "use clip_range_vf",
        "optimizer_class optimizer_kwargs": "the optimiser is always Adam, with an epsilon of 1e-5",
        "rollout_buffer_class rollout_buffer_kwargs": "to collect rollouts in your own way, pass them to update",
        "log_std": "it is learned, starting from log_std_init",
    }
)

_OFF_POLICY = _FOR_ALL | {
    "policy_kwargs": "use hidden and activation",
    "norm_obs": "use normalize",
    "norm_reward": "rewards are used as they are, so scale them in the task",
    "q_lr policy_lr": "use learning_rate, which all the networks share",
    "train_frequency": "use train_freq",
    "n_steps": "targets look only one step ahead; the steps between updates are train_freq",
    "optimizer_class optimizer_kwargs": "the optimiser is always Adam, with PyTorch's defaults",
    "replay_buffer replay_buffer_class replay_buffer_kwargs optimize_memory_usage": "the buffer is always uniform",
}

FOR_SAC = _by_name(
    _OFF_POLICY
    | {
        "alpha autotune log_ent_coef": "use ent_coef, which is a number or 'auto'",
        "target_network_frequency": "use target_update_interval",
        "policy_frequency policy_delay": "the actor takes a step whenever the critics do",
        "max_grad_norm": "SAC does not clip its gradients",
        "n_critics": "there are always two critics",
    }
)

FOR_TD3 = _by_name(
    _OFF_POLICY
    | {
        "exploration_noise noise_std noise_type": "use action_noise, the standard deviation of Gaussian noise",
        "policy_noise": "use target_policy_noise",
        "noise_clip": "use target_noise_clip",
        "policy_frequency": "use policy_delay",
        "target_update_interval": "the targets move whenever the actor does, so use policy_delay",
        "max_grad_norm": "TD3 does not clip its gradients",
        "n_critics": "there are always two critics",
    }
)

FOR_DQN = _by_name(
    _OFF_POLICY
    | {
        "start_e": "use exploration_initial_eps",
        "end_e": "use exploration_final_eps",
        "epsilon exploration_rate": "set both exploration_initial_eps and exploration_final_eps to it",
        "target_network_frequency": "use target_update_interval",
    }
)
