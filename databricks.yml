# A nightly job, on a cluster of its own or on serverless compute:
#
#   databricks bundle deploy --var output=main.recsys_eval --var node_type=...
#   databricks bundle deploy --var output=main.recsys_eval --target serverless
#
# sparkrec itself runs from the synced source, so nothing has to be built.
bundle:
  name: sparkrec

variables:
  node_type:
    description: The workers' instance type, which differs by cloud
  output:
    description: The catalog schema that takes the tables
  job_file:
    default: conf/nightly.yaml

resources:
  jobs:
    sparkrec_nightly:
      name: sparkrec nightly
      schedule: {quartz_cron_expression: "0 0 3 * * ?", timezone_id: UTC}
      parameters:
        - {name: as_of, default: "{{job.start_time.iso_date}}"}
      tasks:
        - task_key: evaluate_and_gate
          max_retries: 1
          spark_python_task:
            python_file: jobs/launch_from_source.py
            parameters:
              - run
              - ${workspace.file_path}/${var.job_file}
              - --as-of={{job.parameters.as_of}}
              - --output=${var.output}
              - --reuse

targets:
  default:
    default: true
    resources:
      jobs:
        sparkrec_nightly:
          tasks:
            - task_key: evaluate_and_gate
              new_cluster:
                spark_version: 16.4.x-scala2.12
                node_type_id: ${var.node_type}
                num_workers: 2
                data_security_mode: SINGLE_USER
              libraries:
                - pypi: {package: cattrs>=24.1}
                - pypi: {package: filelock>=3.30}
                - pypi: {package: Jinja2>=3.1}
                - pypi: {package: mpmath>=1.3}
                - pypi: {package: PyYAML>=6.0}
                - pypi: {package: rich>=13.7}
                - pypi: {package: typing-extensions>=4.1}

  serverless:
    variables:
      node_type: not needed
    resources:
      jobs:
        sparkrec_nightly:
          tasks:
            - task_key: evaluate_and_gate
              environment_key: sparkrec
          environments:
            - environment_key: sparkrec
              spec:
                environment_version: "3"
                dependencies:
                  [cattrs>=24.1, filelock>=3.30, Jinja2>=3.1, mpmath>=1.3, PyYAML>=6.0, rich>=13.7, typing-extensions>=4.1]
