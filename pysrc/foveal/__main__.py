from foveal.cli import main

main(prog_name="foveal")
