site_name: widestep
site_dir: build/site
strict: true
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
hooks: [tools/site_hooks.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false  # it would import modules built for instructions that this CPU may lack
            show_source: false
            show_root_heading: true
            show_bases: false
            members_order: source
            heading_level: 3

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - robot-tutorial.md
  - Step envs:
      - gymnasium.md
      - wrappers.md
      - single-envs.md
      - parameters.md
      - drawing.md
      - reproducibility.md
  - Train:
      - ppo.md
      - off-policy.md
      - networks.md
      - sweeps.md
      - curricula.md
      - policies.md
      - rollouts.md
      - trainers.md
      - more-trainers.md
      - distributed.md
  - Write a task:
      - own-tasks.md
      - robots.md
      - tuple-tasks.md
  - Reference:
      - api.md
      - signatures.md
      - cli.md
      - tasks.md
      - planar.md
      - spatial.md
      - models.md
      - box2d.md
      - spaces.md
      - files.md
      - performance.md
  - Work on widestep:
      - architecture.md
      - adding-a-task.md
      - platforms.md
      - contributing.md
