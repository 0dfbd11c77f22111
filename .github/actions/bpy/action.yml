name: Install bpy
description: Blender as a Python module, with the system libraries that it loads
inputs:
  version:
    description: The series, of which the newest release is taken
    required: true
runs:
  using: composite
  steps:
    - if: runner.os == 'Linux'
      shell: bash
      run: sudo apt-get update -qq && xargs sudo apt-get install -y -qq --no-install-recommends < .ci/packages.txt
    - shell: bash
      run: python -m pip install "bpy==$SERIES.*"
      env:
        SERIES: ${{ inputs.version }}
