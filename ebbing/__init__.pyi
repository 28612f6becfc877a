from .profile_files import load_profile as load_profile
