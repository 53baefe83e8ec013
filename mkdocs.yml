site_name: widestep
site_dir: build/site
strict: true
use_directory_urls: false  # The links then work without a server.
extra_css: [media/site.css]
theme: {name: readthedocs, navigation_depth: 3}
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
            merge_init_into_class: true
            separate_signature: true
            docstring_section_style: list
            docstring_options: {returns_multiple_items: false, returns_named_value: false}
            filters: ["!^_", "^__(call|getitem)__$"]

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/first-steps.md
      - tutorials/robot.md
  - "Guides: envs":
      - guides/gymnasium.md
      - guides/wrappers.md
      - guides/single-envs.md
      - guides/parameters.md
      - guides/drawing.md
      - guides/reproducibility.md
  - "Guides: training":
      - guides/ppo.md
      - guides/off-policy.md
      - guides/networks.md
      - guides/sweeps.md
      - guides/curricula.md
      - guides/policies.md
      - guides/rollouts.md
      - guides/trainers.md
      - guides/more-trainers.md
      - guides/distributed.md
  - "Guides: your own task":
      - guides/own-tasks.md
      - guides/robots.md
      - guides/tuple-tasks.md
  - Reference:
      - reference/api.md
      - reference/cli.md
      - reference/tasks.md
      - reference/planar.md
      - reference/spatial.md
      - reference/models.md
      - reference/box2d.md
      - reference/spaces.md
      - reference/files.md
      - reference/performance.md
      - reference/platforms.md
  - Development:
      - development/architecture.md
      - development/adding-a-task.md
      - development/contributing.md
