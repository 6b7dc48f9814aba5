// It has the two symbols by which Ruby is known, and a version that does not exist.
const int ruby_api_version[] = { 3, 9, 0 };

__attribute__((noinline)) void rb_profile_frames(void)
{
	for (volatile long round = 0; round < 1000000000; round++)
		;
}

int main(void)
{
	rb_profile_frames();
	return 0;
}
